package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// A checkpoint is all that training needs to go on, with any number of ranks.
type checkpoint struct {
	Steps int // that are done
	Model model
}

// load returns a fresh model if there is no file.
func load(path string) (checkpoint, error) {
	var c checkpoint
	text, err := os.ReadFile(path)
	if path == "" || errors.Is(err, fs.ErrNotExist) {
		return checkpoint{Model: newModel()}, nil
	} else if err != nil {
		return c, err
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return c, fmt.Errorf("%s is no checkpoint: %w", path, err)
	}
	if c.Steps < 0 || !slices.EqualFunc(c.Model, zeros(), func(a, b []float64) bool { return len(a) == len(b) }) {
		return c, fmt.Errorf("%s is no checkpoint of this model", path)
	}
	return c, nil
}

// save leaves the old file or the new one, whenever the process is killed.
func (c checkpoint) save(path string) error {
	f, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(f).Encode(c), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
