// Package fiinfo is fi_info: it lists the providers, their domains and the settings, in the forms of
// libfabric's program.
package fiinfo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
	_ "github.com/go-ofi/gofabric/providers/all" // they are what it lists
)

const (
	program = "fi_info"
	// apiVersion is the release of libfabric whose model and wire protocol we follow.
	apiVersion = "2.6"
)

// Run runs fi_info with these arguments, and returns its exit status.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	var out bytes.Buffer
	var unavailable []string
	q, err := parse(args, &out)
	switch {
	case err != nil:
	case q.version:
		fmt.Fprintf(&out, "%s: %[2]s\ngofabric: %[2]s\nlibfabric api: %s\n", program, version(), apiVersion)
	case q.ping != "":
		err = q.reach(ctx, &out)
	case q.env || q.envText != "":
		writeSettings(&out, q.envText)
	default:
		unavailable, err = q.report(ctx, &out)
	}
	if _, writeErr := out.WriteTo(stdout); writeErr != nil {
		err = writeErr
	}
	for _, line := range unavailable {
		cli.Say(stderr, program, "%s", line)
	}
	if err != nil && !errors.Is(err, cli.ErrHelp) {
		cli.Say(stderr, program, "%v", err)
	}
	return cli.Status(err)
}

func (q *query) report(ctx context.Context, out *bytes.Buffer) (unavailable []string, err error) {
	infos, err := q.find(ctx)
	if err != nil {
		return nil, err
	}
	listed := map[string]bool{}
	for _, info := range infos {
		switch {
		case q.verbose || q.dumpText != "":
			if text := dump(info); containsFold(text, q.dumpText) {
				out.WriteString(text)
			}
		case !q.list:
			out.WriteString(summary(info))
		case !listed[info.Provider]:
			listed[info.Provider] = true
			fmt.Fprintf(out, "%s:\n    version: %s\n", info.Provider, version())
		}
	}
	if out.Len() == 0 {
		return nil, cli.Fail(cli.StatusNoData, "none of the %d entries contains %q", len(infos), q.dumpText)
	}
	if q.filtered {
		return nil, nil
	}
	return whyAbsent(ctx, infos), nil
}

func containsFold(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

// groupSettings are package group's own variables. Those of launchers are not ours to list.
var groupSettings = []fabric.Setting{
	{Name: "GOFABRIC_RANK", Provider: "group", Type: "Integer", Usage: "This process's rank, from 0 (default: the launcher's)"},
	{Name: "GOFABRIC_SIZE", Provider: "group", Type: "Integer", Usage: "The number of ranks (default: the launcher's)"},
	{Name: "GOFABRIC_ROOT", Provider: "group", Type: "String", Usage: "The host:port at which rank 0 gathers the others (default: the launcher's)"},
	{Name: "GOFABRIC_JOB", Provider: "group", Type: "String", Usage: "What tells the ranks from those of another job (default: the launcher's name for it)"},
}

func writeSettings(out *bytes.Buffer, part string) {
	for _, s := range append(fabric.Settings(), groupSettings...) {
		if !containsFold(s.Name, part) {
			continue
		}
		if s.Provider == "" {
			s.Provider = "core"
		}
		fmt.Fprintf(out, "# %s: %s\n# %s: %s\n", s.Name, s.Type, s.Provider, s.Usage)
		if value, set := os.LookupEnv(s.Name); set {
			if quoted := strconv.Quote(value); strings.Contains(value, " ") || quoted != `"`+value+`"` {
				value = quoted
			}
			fmt.Fprintf(out, "%s=%s\n", s.Name, value)
		}
		out.WriteByte('\n')
	}
}

// version is the module's, which every provider shares.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
