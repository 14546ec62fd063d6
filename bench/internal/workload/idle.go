//go:build linux

package workload

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"time"
)

const (
	// settling leaves out the spin that follows the last message.
	settling = 50 * time.Millisecond
	idleTime = time.Second
)

// idle measures the process's CPU time, while the server waits in a receive and the client makes no call.
func idle(s Spec, channels []channel) (Result, error) {
	message := buffer(1)
	received := make(chan error, 1)
	if s.Server {
		go func() { received <- channels[0].recv(message) }()
	}
	time.Sleep(settling)
	percent, err := cpuPercent(func() error {
		time.Sleep(idleTime)
		return nil
	})
	if !s.Server {
		time.Sleep(settling)
		received <- channels[0].send(message)
	}
	return Result{CPUPercent: percent}, errors.Join(err, <-received)
}

// residentKiB is the process's resident memory, shared pages included and garbage not.
func residentKiB() (float64, error) {
	debug.FreeOSMemory()
	rollup, err := os.ReadFile("/proc/self/smaps_rollup")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(rollup), "\nRss:")
	var kib float64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("/proc/self/smaps_rollup has no Rss: %w", err)
	}
	return kib, nil
}
