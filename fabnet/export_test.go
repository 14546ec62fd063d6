package fabnet

import (
	"testing"
	"time"
)

// OpenDomains returns the number that connections share now.
func OpenDomains() (n int) {
	domains.Lock()
	defer domains.Unlock()
	for _, open := range domains.open {
		n += len(open)
	}
	return n
}

// HoldDomains keeps connections from releasing theirs, which is the last step of a goodbye.
func HoldDomains() (release func()) {
	domains.Lock()
	return domains.Unlock
}

// SetBacklog applies to the listeners that a test opens, and SetLinger to the connections that it closes.
func SetBacklog(t *testing.T, n int)          { set(t, &backlog, n) }
func SetLinger(t *testing.T, d time.Duration) { set(t, &linger, d) }

func set[T any](t *testing.T, variable *T, value T) {
	before := *variable
	*variable = value
	t.Cleanup(func() { *variable = before })
}
