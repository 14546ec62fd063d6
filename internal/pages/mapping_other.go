//go:build !linux

package pages

// Inspect has no list of mappings here, and only tries a read.
func Inspect(_ bool, parts ...[]byte) (fragile bool, err error) {
	for _, b := range parts {
		if !Usable(b, false) {
			return false, ErrFaults
		}
	}
	return false, nil
}

// Present is not needed where nothing is known to be fragile.
func Present([]byte, bool) bool { return true }
