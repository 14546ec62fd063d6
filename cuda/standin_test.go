package cuda_test

import (
	"strings"
	"testing"

	"github.com/go-ofi/gofabric/internal/testenv/gpu"
)

// The other tests mean something only if the stand-in objects to mistakes.
func TestStandInEnforcesTheRules(t *testing.T) {
	prepare := func(t *testing.T) (pointer, stream uint64) {
		ownContext(t)
		call(t, "cuMemAlloc_v2", &pointer, 8)
		return pointer, ownStream(t)
	}
	for complaint, mistake := range map[string]func(t *testing.T){
		"cuInit has not succeeded": func(t *testing.T) { call(t, "cuDeviceGetCount", new(uint64)) },
		"no current context": func(t *testing.T) {
			lastDevice()
			call(t, "cuMemAlloc_v2", new(uint64), 8)
		},
		"another context": func(t *testing.T) {
			pointer, _ := prepare(t)
			ownContext(t)
			call(t, "cuMemFree_v2", pointer)
		},
		"past the end": func(t *testing.T) {
			pointer, stream := prepare(t)
			call(t, "cuMemcpyHtoDAsync_v2", pointer+1, random(8), 8, stream)
		},
		"nobody has waited": func(t *testing.T) {
			pointer, stream := prepare(t)
			call(t, "cuMemcpyHtoDAsync_v2", pointer, random(8), 8, stream)
			call(t, "cuMemFree_v2", pointer)
		},
		"pageable memory": func(t *testing.T) {
			pointer, stream := prepare(t)
			call(t, "cuMemcpyHtoDAsync_v2", pointer, random(8), 8, stream)
			call(t, "cuCtxPopCurrent_v2", new(uint64))
		},
	} {
		t.Run(complaint, func(t *testing.T) {
			if inChild() {
				mistake(t)
				return
			}
			p := again(t, t.Name(), append(gpu.StandIn(t).Env, "STANDIN_LEDGERS=")...)
			if _, stderr, err := p.Wait(); err == nil || !strings.Contains(stderr, complaint) {
				t.Errorf("it ended with %v: %v", err, p)
			}
		})
	}
}
