//go:build !linux

package netaddr

func listedWithoutNetlink() []Address { return nil }
func annotate([]Address)              {}
