//go:build !linux

package harness

import (
	"errors"

	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

func pin([]int) error { return errors.New("it needs Linux") }

func physicalMemory() float64 { return cli.MaxSize }
