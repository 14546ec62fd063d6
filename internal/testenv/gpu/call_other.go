//go:build !(cgo && linux && (amd64 || arm64))

package gpu

import "errors"

// Loadable says whether this build can load a driver.
const Loadable = false

// Call needs Linux and cgo.
func Call(string, ...any) error { return errors.ErrUnsupported }
