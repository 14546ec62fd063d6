//go:build !unix

package pages

import "errors"

func probe(size int) error {
	if uint64(size) > 1<<40 {
		return errors.New("that is over a terabyte")
	}
	return nil
}
