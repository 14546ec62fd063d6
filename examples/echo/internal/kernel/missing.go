//go:build !(cgo && linux)

//nolint:revive // kernel.go documents these
package kernel

import "errors"

func Load() error               { return errors.ErrUnsupported }
func Invert(uintptr, int) error { return errors.ErrUnsupported }
func Unload() error             { return errors.ErrUnsupported }
