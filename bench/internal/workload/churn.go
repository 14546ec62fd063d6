//go:build linux

package workload

// A churn keeps the collector at work as a service does: each message replaces a part of a live heap that
// is full of pointers.
type churn struct {
	live [2048]*node
	next int
}

type node struct {
	next *node
	_    [120]byte
}

const nodesPerMessage = 16 // 2 KiB, so 4 MiB are live

func newChurn() *churn {
	c := new(churn)
	for range c.live {
		c.allocate()
	}
	return c
}

func (c *churn) allocate() {
	var list *node
	for range nodesPerMessage {
		list = &node{next: list}
	}
	c.live[c.next] = list
	c.next = (c.next + 1) % len(c.live)
}
