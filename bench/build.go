//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const module = "github.com/go-ofi/gofabric"

// A workshop is where programs are built, and from what.
type workshop struct {
	dir           string
	root, against string // this checkout, and the other if there is one
}

// checkoutAt returns the root of the checkout that folder is in.
func checkoutAt(ctx context.Context, folder string) (string, error) {
	out, err := command(ctx, []string{"go", "list", "-C", folder, "-m", "-f", "{{.Dir}}", module}).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%q must be in a checkout of gofabric, and go on the PATH: %w%s", folder, err, lastWords(string(out)))
	}
	return strings.TrimSpace(string(out)), nil
}

// A recipe is how one of our programs is built.
type recipe struct {
	folder, tags string
	before       bool // on the other checkout's library
}

const workerFolder = "bench/internal/worker"

var workerProgram = recipe{folder: workerFolder}.tool()

func (r recipe) tool() tool {
	name := strings.Join([]string{filepath.Base(r.folder), r.tags}, "-")
	if r.before {
		name += "-" + beforeName
	}
	return tool{name: name, recipe: r, install: func(ctx context.Context, w workshop) (installed, error) {
		return r.build(ctx, w, filepath.Join(w.dir, strings.TrimSuffix(name, "-")))
	}}
}

func (r recipe) build(ctx context.Context, w workshop, path string) (installed, error) {
	source, target, flags := filepath.Join(w.root, r.folder), ".", []string{"-o", path, "-tags=" + r.tags}
	switch {
	case r.before && r.folder == workerFolder:
		overlay, err := w.overlay(workerFolder, "bench/internal/workload")
		if err != nil {
			return installed{}, err
		}
		source, target, flags = w.against, "./"+r.folder, append(flags, "-overlay", overlay)
	case r.before:
		source = filepath.Join(w.against, r.folder)
	}
	argv := append(append([]string{"go", "build", "-C", source}, flags...), target)
	if out, err := command(ctx, argv).CombinedOutput(); err != nil {
		return installed{}, fmt.Errorf("building %s in %s: %w\n%s", r.folder, source, err, out)
	}
	built := installed{Path: path}
	if r.before && strings.HasPrefix(r.folder, programsFolder) {
		// Where the flag is unknown, Alloc is the default.
		if usage, _ := command(ctx, []string{path, "-h"}).CombinedOutput(); !strings.Contains(string(usage), string(allocated)) {
			built.Omit = []string{string(allocated)}
		}
	}
	return built, nil
}

// overlay writes a file for go build that shows this checkout's folders in place of the other's, so that both
// libraries do the same work, and the other checkout is not touched.
func (w workshop) overlay(folders ...string) (string, error) {
	replace := map[string]string{}
	for _, folder := range folders {
		theirs, _ := os.ReadDir(filepath.Join(w.against, folder)) // it need not have the folder
		for _, file := range theirs {
			replace[filepath.Join(w.against, folder, file.Name())] = ""
		}
		ours, err := os.ReadDir(filepath.Join(w.root, folder))
		if err != nil {
			return "", err
		}
		for _, file := range ours {
			replace[filepath.Join(w.against, folder, file.Name())] = filepath.Join(w.root, folder, file.Name())
		}
	}
	for file, needs := range map[string]string{"scatter.go": "group/split.go", "calls.go": "rpc"} { // ReduceScatter came with Split
		if _, err := os.Stat(filepath.Join(w.against, needs)); err != nil {
			delete(replace, filepath.Join(w.against, "bench/internal/workload", file))
		}
	}
	encoded, _ := json.Marshal(struct{ Replace map[string]string }{replace}) // plain data
	path := filepath.Join(w.dir, "overlay.json")
	return path, os.WriteFile(path, encoded, 0o600)
}
