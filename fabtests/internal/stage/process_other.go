//go:build !unix

package stage

import (
	"errors"
	"os"
)

func stop(*os.Process) error      { return errors.ErrUnsupported }
func resume(*os.Process) error    { return errors.ErrUnsupported }
func holdForks() (release func()) { return func() {} }
