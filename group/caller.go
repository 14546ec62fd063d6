package group

import (
	"bytes"
	"runtime"
	"slices"
	"time"

	"github.com/go-ofi/gofabric/group/internal/raw"
)

// handoverPause is how long a call from another goroutine than the last holds its place before it sends anything.
// Goroutines that were started together, one for each bucket, thus overlap and are refused. Otherwise the first could
// finish before the second began, paired with another bucket on another rank.
const handoverPause = time.Millisecond

// caller is the goroutine that made a handle's latest call. It serves only to turn misuse into an error.
type caller struct {
	name string
	// blocks are parts of its stack from which it has called. They spare asking for its name, which is slow.
	blocks [4]uintptr
	next   int
}

// admit makes the present goroutine the caller.
func (c *caller) admit() {
	block := raw.StackBlock()
	if slices.Contains(c.blocks[:], block) {
		return
	}
	if name := goroutineName(); name != c.name {
		if c.name != "" {
			time.Sleep(handoverPause)
		}
		*c = caller{name: name}
	}
	c.blocks[c.next], c.next = block, (c.next+1)%len(c.blocks)
}

// goroutineName returns the "goroutine 7 " that starts a stack trace.
func goroutineName() string {
	var trace [32]byte
	name, _, _ := bytes.Cut(trace[:runtime.Stack(trace[:], false)], []byte("["))
	return string(name)
}
