//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/go-ofi/gofabric/bench/internal/workload"
)

// workerCommand makes this program one end of a workload. Its argument is a workload.Spec in JSON.
const workerCommand = "worker"

func work(encoded string) error {
	var spec workload.Spec
	if err := json.Unmarshal([]byte(encoded), &spec); err != nil {
		return fmt.Errorf("the worker's specification: %w", err)
	}
	result, err := workload.Run(context.Background(), spec, func() { fmt.Println("ready") })
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
