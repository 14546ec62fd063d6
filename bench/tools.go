//go:build linux

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A tool is a program that contenders run.
type tool struct {
	name   string
	recipe recipe // if it is ours
	// install finds the program, or builds it. A peer's that cannot be had gives a missingError.
	install func(context.Context, workshop) (installed, error)
}

type installed struct {
	Path    string
	Args    []string // before those of a plan
	Omit    []string // those of a plan that it does not know
	Env     []string
	Version string
	Missing string // why there is no Path, and the remedy
}

type missingError string

func (m missingError) Error() string { return string(m) }

func cFabtest(name string) tool {
	return tool{name: "C " + name, install: func(ctx context.Context, _ workshop) (installed, error) {
		folder := os.Getenv("C_FABTESTS")
		if folder == "" {
			return installed{}, missingError("C fabtests, since C_FABTESTS is not set; fi_pingpong stands in where it can, and has no warm-up")
		}
		path, err := exec.LookPath(filepath.Join(folder, name))
		if err != nil {
			return installed{}, missingError("C_FABTESTS has no " + name)
		}
		return onLibfabric(ctx, os.Getenv("C_PEERS"), path, "C fabtests")
	}}
}

const errNoPingpong missingError = "C libfabric's fi_pingpong (Debian: libfabric-bin)"

var cPingpong = tool{name: "C fi_pingpong", install: func(ctx context.Context, _ workshop) (installed, error) {
	path, err := findPeer("fi_pingpong")
	if err != nil {
		return installed{}, errNoPingpong
	}
	return onLibfabric(ctx, os.Getenv("C_PEERS"), path, "the fi_pingpong on the PATH")
}}

var (
	linkedLibfabric  = regexp.MustCompile(`libfabric\.so\S* => (/\S+)`)
	libfabricVersion = regexp.MustCompile(`libfabric: (\S+)`)
	ucxVersion       = regexp.MustCompile(`Library version: (\S+)`)
)

// onLibfabric puts a C program on the library under prefix, if there is one, and asks which it then gets.
func onLibfabric(ctx context.Context, prefix, path, what string) (installed, error) {
	var env []string
	if prefix != "" {
		env = []string{"LD_LIBRARY_PATH=" + filepath.Join(prefix, "lib")}
	}
	library := ask(ctx, linkedLibfabric, env, "ldd", path)
	if library == unknown {
		return installed{}, missingError("C libfabric, since " + what + " did not link to it")
	}
	version := ask(ctx, libfabricVersion, []string{"LD_LIBRARY_PATH=" + filepath.Dir(library)}, "fi_info", "--version")
	return installed{Path: path, Env: env, Version: "C libfabric " + version}, nil
}

var ucxPerftest = tool{name: "ucx_perftest", install: func(ctx context.Context, _ workshop) (installed, error) {
	path, err := findPeer("ucx_perftest")
	if err != nil {
		return installed{}, missingError("UCX, since ucx_perftest is neither in C_PEERS nor on the PATH (conda-forge: ucx)")
	}
	found := installed{Path: path, Version: "UCX " + ask(ctx, ucxVersion, nil, filepath.Join(filepath.Dir(path), "ucx_info"), "-v")}
	// Hooking mmap by patching its code, the default, takes 0.4 s in every process. The other way is as fast
	// in this release's loops, but hangs an older one.
	if strings.HasPrefix(found.Version, "UCX 1.22.") {
		found.Env = []string{"UCX_MEM_MMAP_HOOK_MODE=reloc"}
	}
	return found, nil
}}

// findPeer looks in C_PEERS, and then on the PATH.
func findPeer(name string) (string, error) {
	if prefix := os.Getenv("C_PEERS"); prefix != "" {
		if path, err := exec.LookPath(filepath.Join(prefix, "bin", name)); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(name)
}

const unknown = "(version unknown)"

// ask runs a program, and returns what the pattern's group matches in its output.
func ask(ctx context.Context, pattern *regexp.Regexp, env []string, argv ...string) string {
	out, _ := command(ctx, argv, env...).Output()
	if m := pattern.FindSubmatch(out); m != nil {
		return string(m[1])
	}
	return unknown
}
