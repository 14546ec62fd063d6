//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A tool is a program that contenders run.
type tool struct {
	name string
	// install finds the program, or builds it in dir. A peer's that cannot be had gives a missingError.
	install func(ctx context.Context, dir string) (installed, error)
}

type installed struct {
	Path    string
	Args    []string // before those of a plan
	Env     []string
	Version string
	Missing string // why there is no Path, and the remedy
}

type missingError string

func (m missingError) Error() string { return string(m) }

var thisProgram = tool{"worker", func(context.Context, string) (installed, error) {
	path, err := os.Executable()
	return installed{Path: path}, err
}}

// goProgram is built from a folder of this repository.
func goProgram(folder string) tool {
	return tool{folder, func(ctx context.Context, dir string) (installed, error) {
		root, err := command(ctx, []string{"go", "list", "-m", "-f", "{{.Dir}}", "github.com/go-ofi/gofabric"}).Output()
		if err != nil {
			return installed{}, fmt.Errorf("run it inside the repository, with go on the PATH, so that it can build %s: %w", folder, err)
		}
		path := filepath.Join(dir, filepath.Base(folder))
		source := filepath.Join(strings.TrimSpace(string(root)), folder)
		if out, err := command(ctx, []string{"go", "build", "-C", source, "-o", path}).CombinedOutput(); err != nil {
			return installed{}, fmt.Errorf("building %s: %w\n%s", folder, err, out)
		}
		return installed{Path: path}, nil
	}}
}

func cFabtest(name string) tool {
	return tool{"C " + name, func(ctx context.Context, _ string) (installed, error) {
		folder := os.Getenv("C_FABTESTS")
		if folder == "" {
			return installed{}, missingError("C fabtests, since C_FABTESTS is not set; fi_pingpong stands in where it can, and has no warm-up")
		}
		path, err := exec.LookPath(filepath.Join(folder, name))
		if err != nil {
			return installed{}, missingError("C_FABTESTS has no " + name)
		}
		return onLibfabric(ctx, path, "C fabtests")
	}}
}

var cPingpong = tool{"C fi_pingpong", func(ctx context.Context, _ string) (installed, error) {
	path, err := findPeer("fi_pingpong")
	if err != nil {
		return installed{}, missingError("C libfabric's fi_pingpong (Debian: libfabric-bin)")
	}
	return onLibfabric(ctx, path, "the fi_pingpong on the PATH")
}}

var (
	linkedLibfabric  = regexp.MustCompile(`libfabric\.so\S* => (/\S+)`)
	libfabricVersion = regexp.MustCompile(`libfabric: (\S+)`)
	ucxVersion       = regexp.MustCompile(`Library version: (\S+)`)
)

// onLibfabric puts a C program on the library in C_PEERS, if that is set, and asks which it then gets.
func onLibfabric(ctx context.Context, path, what string) (installed, error) {
	var env []string
	if prefix := os.Getenv("C_PEERS"); prefix != "" {
		env = []string{"LD_LIBRARY_PATH=" + filepath.Join(prefix, "lib")}
	}
	library := ask(ctx, linkedLibfabric, env, "ldd", path)
	if library == unknown {
		return installed{}, missingError("C libfabric, since " + what + " did not link to it")
	}
	version := ask(ctx, libfabricVersion, []string{"LD_LIBRARY_PATH=" + filepath.Dir(library)}, "fi_info", "--version")
	return installed{Path: path, Env: env, Version: "C libfabric " + version}, nil
}

var ucxPerftest = tool{"ucx_perftest", func(ctx context.Context, _ string) (installed, error) {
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
