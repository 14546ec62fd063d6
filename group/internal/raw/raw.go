// Package raw sees a slice of numbers as its bytes, and back. It is all of package group's use of unsafe.
package raw

import "unsafe"

// Number has no pointers and no padding.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Size returns the number of bytes in a T.
func Size[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Bytes returns the memory of v.
func Bytes[T Number](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*Size[T]())
}

// Numbers is the inverse of [Bytes]. It needs b to be aligned for T.
func Numbers[T Number](b []byte) []T {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/Size[T]())
}

// Overlap reports whether a and b share a byte.
func Overlap(a, b []byte) bool {
	address := func(p *byte) uintptr { return uintptr(unsafe.Pointer(p)) }
	return len(a) > 0 && len(b) > 0 && address(&a[0]) <= address(&b[len(b)-1]) && address(&b[0]) <= address(&a[len(a)-1])
}

// Code returns the address of f's instructions. Unlike package reflect, it does not move a closure to the heap.
func Code[T Number](f func(dst, src []T)) uintptr { return **(**uintptr)(unsafe.Pointer(&f)) }

// StackBlock numbers the 2 KiB of memory that hold the top of the caller's stack. No two goroutines share one at a time.
func StackBlock() uintptr {
	var local byte
	return uintptr(unsafe.Pointer(&local)) >> 11
}
