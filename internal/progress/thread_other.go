//go:build !linux

package progress

import "runtime"

// No source spins on other systems.

func yieldThread() { runtime.Gosched() }

type turn struct{}

func (turn) prepare() func() { return runtime.Gosched }
func (turn) close()          {}
