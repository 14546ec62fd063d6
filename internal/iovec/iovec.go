// Package iovec works on bytes that lie in several parts, as if those were joined.
package iovec

// Most is the number of parts in one chunk, and so in one system call.
const Most = 256

// Len returns the length of all the parts.
func Len(parts [][]byte) (n int) {
	for _, part := range parts {
		n += len(part)
	}
	return n
}

// AppendRange appends the parts of up to n bytes, after the first skip.
func AppendRange(to, parts [][]byte, skip, n int) [][]byte {
	for _, part := range parts {
		if skip >= len(part) {
			skip -= len(part)
			continue
		}
		if n == 0 {
			break
		}
		part = part[skip:min(len(part), skip+n)]
		to, skip, n = append(to, part), 0, n-len(part)
	}
	return to
}

// Join copies the parts to the start of a buffer that has room for them.
func Join(to []byte, parts [][]byte) {
	for _, part := range parts {
		to = to[copy(to, part):]
	}
}

// Reset empties a list for reuse, and lets go of its memory.
func Reset(parts [][]byte) [][]byte {
	clear(parts)
	return parts[:0]
}
