//go:build !(cgo && linux && (amd64 || arm64))

//nolint:revive // calls.go documents these
package libcuda

import (
	"fmt"
	"runtime"
)

func Load() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("%w: this is %s/%s; run on Linux, on amd64 or arm64", ErrUnavailable, runtime.GOOS, runtime.GOARCH)
	}
	return fmt.Errorf("%w: this program was built without cgo; build it with CGO_ENABLED=1 and a C compiler", ErrUnavailable)
}

func Count() (int, error)                     { return 0, Load() }
func Retain(int) (Context, error)             { return 0, Load() }
func Release(int) error                       { return Load() }
func Locate(Pointer) (Placement, error)       { return Placement{}, Load() }
func (Context) Push() error                   { return Load() }
func (Context) Pop() error                    { return Load() }
func (Context) Alloc(int64) (Pointer, error)  { return 0, Load() }
func (Context) Free(Pointer) error            { return Load() }
func (Context) AllocHost(int) ([]byte, error) { return nil, Load() }
func (Context) FreeHost([]byte) error         { return Load() }
func (Context) OpenStream() (Stream, error)   { return 0, Load() }
func (Context) CloseStream(Stream) error      { return Load() }
func (Context) Copy(Copy) error               { return Load() }
func (Context) StartCopy(Copy) (Event, error) { return 0, Load() }
func (Context) FinishCopy(Event) error        { return Load() }
