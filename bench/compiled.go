//go:build linux

package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
)

//go:embed csrc/usedbuffers.c
var usedBuffersSource []byte

// compile builds one of our own C programs, which put a peer to work that its own programs lack.
func compile(ctx context.Context, compiler string, source []byte, path string, flags ...string) error {
	cmd := command(ctx, append([]string{compiler, "-O2", "-o", path, "-x", "c", "-", "-x", "none"}, flags...))
	cmd.Stdin = bytes.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w%s", err, lastWords(string(out)))
	}
	return nil
}

var usedBuffers = tool{"usedbuffers", func(ctx context.Context, dir string) (installed, error) {
	path, flags := filepath.Join(dir, "usedbuffers"), []string{"-lfabric"}
	if prefix := os.Getenv("C_PEERS"); prefix != "" {
		lib := filepath.Join(prefix, "lib")
		flags = append(flags, "-I"+filepath.Join(prefix, "include"), "-L"+lib, "-Wl,-rpath-link,"+lib)
	}
	if err := compile(ctx, "cc", usedBuffersSource, path, flags...); err != nil {
		return installed{}, missingError(fmt.Sprintf("C libfabric with used buffers, which needs cc and its headers (Debian: libfabric-dev): %v", err))
	}
	return onLibfabric(ctx, path, "the program with used buffers")
}}

func libfabricUsingBuffers(provider string, size int) contender {
	return contender{name: "libfabric", tool: usedBuffers, plan: func(j job) plan {
		end := func(role string) []string { return words(role, provider, j.port, size, j.warmup, j.iterations) }
		return plan{server: end("server"), client: end("client"), ready: hasSpoken, parse: parseJSON}
	}}
}
