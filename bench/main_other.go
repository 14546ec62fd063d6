//go:build !linux

package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "bench: it needs Linux; elsewhere try: go run ./fabtests/cmd/fi_pingpong --local")
	os.Exit(1)
}
