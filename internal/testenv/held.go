package testenv

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// held lists the process's descriptors and memfd mappings. It is empty where there is no /proc.
func held() []string {
	// Go's poller opens its own descriptors on first use, and keeps them.
	if r, w, err := os.Pipe(); err == nil {
		_, _ = r.Close(), w.Close()
	}
	var all []string
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		target, err := os.Readlink("/proc/self/fd/" + entry.Name())
		if target == "anon_inode:[infinibandevent]" || strings.HasPrefix(target, "/dev/infiniband/uverbs") {
			continue // librdmacm keeps each device open for the life of the process
		}
		if err == nil && (!strings.HasPrefix(target, "/") || strings.HasPrefix(target, "/memfd:") || strings.HasPrefix(target, "/dev/")) {
			all = append(all, "descriptor "+entry.Name()+" "+target)
		}
	}
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, "/memfd:") {
			all = append(all, "mapping "+strings.TrimSpace(line))
		}
	}
	return all
}

func leakedSince(before []string) error {
	if left := slices.DeleteFunc(held(), func(s string) bool { return slices.Contains(before, s) }); len(left) > 0 {
		return fmt.Errorf("\n  %s", strings.Join(left, "\n  "))
	}
	return nil
}
