//go:build !linux

package pages

// Inspect has no list of mappings here, and only tries a read.
func Inspect(b []byte, _ bool) (fragile bool, err error) {
	if !Usable(b, false) {
		return false, ErrFaults
	}
	return false, nil
}

// Present is not needed where nothing is known to be fragile.
func Present([]byte, bool) bool { return true }
