//go:build !linux

package stress

import (
	"errors"
	"os"
)

func hoardDescriptors(int) ([]*os.File, error) { return nil, errors.ErrUnsupported }
