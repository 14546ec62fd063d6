//go:build linux

// Worker is one end of a workload. Its argument is a workload.Spec in JSON. It is a program of its own so that
// bench can build it against the library of another checkout.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

func main() {
	if err := work(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "worker:", err)
		os.Exit(1)
	}
}

func work(args []string) error {
	if len(args) != 1 {
		return errors.New("it takes one specification; go run ./bench -v prints some")
	}
	var spec workload.Spec
	if err := json.Unmarshal([]byte(args[0]), &spec); err != nil {
		return fmt.Errorf("its specification: %w", err)
	}
	result, err := workload.Run(context.Background(), spec, func() { fmt.Println("ready") })
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
