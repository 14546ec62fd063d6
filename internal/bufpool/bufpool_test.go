package bufpool

import "testing"

func TestBuffersFitClosely(t *testing.T) {
	sizes := []int{0, 1, largest, largest + 1}
	for size := smallest; size < 1<<20; size += size/16 + 1 {
		sizes = append(sizes, size-1, size)
	}
	for _, size := range sizes {
		b := Get(size)
		if len(b.Bytes) != size || cap(b.Bytes) > max(smallest, size+size/4) {
			t.Errorf("Get(%d) has length %d and capacity %d", size, len(b.Bytes), cap(b.Bytes))
		}
		b.Release()
	}
}
