//go:build linux

package main

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

//go:embed csrc/usedbuffers.c
var usedBuffersSource []byte

//go:embed csrc/collectives.c
var collectivesSource []byte

// compile builds one of our own C programs, which put a peer to work that its own programs lack.
func compile(ctx context.Context, compiler string, source []byte, path string, flags ...string) error {
	cmd := command(ctx, append([]string{compiler, "-O2", "-o", path, "-x", "c", "-", "-x", "none"}, flags...))
	cmd.Stdin = bytes.NewReader(source)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w%s", err, lastWords(string(out)))
	}
	return nil
}

var usedBuffers = tool{name: "usedbuffers", install: func(ctx context.Context, w workshop) (installed, error) {
	path, flags := filepath.Join(w.dir, "usedbuffers"), []string{"-lfabric"}
	if prefix := os.Getenv("C_PEERS"); prefix != "" {
		lib := filepath.Join(prefix, "lib")
		flags = append(flags, "-I"+filepath.Join(prefix, "include"), "-L"+lib, "-Wl,-rpath-link,"+lib)
	}
	if err := compile(ctx, "cc", usedBuffersSource, path, flags...); err != nil {
		return installed{}, missingError(fmt.Sprintf("C libfabric with used buffers, which needs cc and its headers (Debian: libfabric-dev): %v", err))
	}
	return onLibfabric(ctx, os.Getenv("C_PEERS"), path, "the program with used buffers")
}}

func libfabricUsingBuffers(provider string, size int) contender {
	return contender{name: libfabricName, tool: usedBuffers, plan: func(j job) plan {
		end := func(role string) []string { return words(role, provider, j.port, size, j.warmup, j.iterations) }
		return plan{server: end("server"), client: end("client"), ready: hasSpoken, parse: parseJSON}
	}}
}

var mpichVersion = regexp.MustCompile(`MPICH Version:\s*(\S+)`)

func mpiCollectives(ranks int) tool {
	name := fmt.Sprint("collectives-", ranks)
	return tool{name: name, install: func(ctx context.Context, w workshop) (installed, error) {
		return installMPI(ctx, filepath.Join(w.dir, name), ranks)
	}}
}

func installMPI(ctx context.Context, path string, ranks int) (installed, error) {
	// Debian has these names as well as the plain ones, which may be another MPI's.
	suffix := ".mpich"
	if _, err := exec.LookPath("mpiexec" + suffix); err != nil {
		suffix = ""
	}
	launcher, err := exec.LookPath("mpiexec" + suffix)
	if err == nil {
		err = compile(ctx, "mpicc"+suffix, collectivesSource, path)
	}
	if err != nil {
		return installed{}, missingError(fmt.Sprintf("MPICH (Debian: mpich and libmpich-dev): %v", err))
	}
	args := append(words("-launcher fork -hosts", loopback, "-iface lo -n", ranks), path)
	return installed{Path: launcher, Args: args, Version: "MPICH " + ask(ctx, mpichVersion, nil, "mpichversion")}, nil
}

// mpichOverTCP keeps MPICH, and whichever library it was built on, from using shared memory.
var mpichOverTCP = append([]string{"MPIR_CVAR_NOLOCAL=1", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"}, ucxTransports["tcp"]...)

func mpich(provider, operation string, ranks, size int) contender {
	return contender{name: "MPICH", tool: mpiCollectives(ranks), plan: func(j job) plan {
		p := plan{client: words(operation, size, j.warmup, j.iterations, j.cores[0], j.cores[1]), parse: parseJSON}
		if provider == "tcp" {
			p.env = mpichOverTCP
		}
		return p
	}}
}
