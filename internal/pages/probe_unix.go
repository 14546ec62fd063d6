//go:build unix

package pages

import "golang.org/x/sys/unix"

// probe asks the kernel for a large size in a way that can fail gently.
func probe(size int) error {
	if size < 1<<28 {
		return nil
	}
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	return unix.Munmap(b)
}
