package group

import "unsafe"

// workspace is memory that is kept from one collective to the next, aligned for any [Number].
type workspace []uint64

func (w *workspace) bytes(n int) []byte {
	if words := (n + 7) / 8; len(*w) < words {
		*w = make([]uint64, words)
	}
	return bytesOf(*w)[:n]
}

func sizeOf[T Number]() int { return int(unsafe.Sizeof(T(0))) }

func bytesOf[T Number](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*sizeOf[T]())
}

// numbersOf needs b to be aligned for T.
func numbersOf[T Number](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/sizeOf[T]())
}

func overlap(a, b []byte) bool {
	address := func(p *byte) uintptr { return uintptr(unsafe.Pointer(p)) }
	return len(a) > 0 && len(b) > 0 && address(&a[0]) <= address(&b[len(b)-1]) && address(&b[0]) <= address(&a[len(a)-1])
}
