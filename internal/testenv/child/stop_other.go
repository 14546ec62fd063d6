//go:build !linux

package child

import "os"

func (*Process) awaitEffect(os.Signal) {}
