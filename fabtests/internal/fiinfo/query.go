package fiinfo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/go-ofi/gofabric/fabric"
	"github.com/go-ofi/gofabric/fabtests/internal/cli"
)

var allTypes = []fabric.EndpointType{fabric.RDM, fabric.MSG, fabric.DGRAM}

// query is the command line.
type query struct {
	hints                     fabric.Hints
	types                     []fabric.EndpointType
	fabricName, addressFormat string
	filtered                  bool

	list, verbose, env, version bool
	dumpText, envText           string

	ping    string
	timeout time.Duration
}

const synopsis = `Lists the providers and domains that this host can use, and says why the others cannot be used.

  fi_info [flags]
  fi_info --ping NAME     reach a running endpoint; the status is 0 if it answers

Names may be in any letter case, and may leave out their FI_ prefix.`

func parse(args []string, out io.Writer) (*query, error) {
	q := &query{types: allTypes, timeout: 3 * time.Second}
	var caps, modes, endpoint string
	var port int
	f := cli.NewFlags(program, synopsis)
	f.Providers(&q.hints.Provider, "only this provider, or these")
	f.Text(&q.fabricName, "fabric", "f", "name", "only this fabric")
	f.Text(&q.hints.Domain, "domain", "d", "name", "only this interface, device or subnet")
	f.Text(&endpoint, "ep_type", "t", "type", "FI_EP_RDM, FI_EP_MSG or FI_EP_DGRAM")
	f.List(&caps, "caps", "c", "capabilities, such as 'FI_MSG|FI_RMA'")
	f.List(&modes, "mode", "m", "modes that the program allows; no provider here needs any")
	f.Text(&q.addressFormat, "addr_format", "a", "format", "FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6 or FI_ADDR_STR")
	f.Text(&q.hints.Dest, "node", "n", "host", "only the ways to reach this peer")
	f.Text(&q.hints.Source, "src_addr", "s", "address", "only the ways to use this local address")
	f.Count(&port, "port", "P", "the port of -s, or else of -n", 0, math.MaxUint16)
	f.BoolVarP(&q.list, "list", "l", false, "list only the providers")
	f.BoolVarP(&q.verbose, "verbose", "v", false, "show every attribute")
	f.Text(&q.dumpText, "info", "i", "text", "as -v, for the entries that contain the text")
	f.BoolVarP(&q.env, "env", "e", false, "list the environment variables")
	f.Text(&q.envText, "getenv", "g", "text", "as -e, for the names that contain the text")
	f.Text(&q.ping, "ping", "", "name", "reach the endpoint or listener of this name, without disturbing it")
	cli.Parsed(f, &q.timeout, "timeout", "", "seconds", "how long --ping waits; 0 is for ever", cli.ParseTimeout).DefValue = q.timeout.String()
	f.BoolVar(&q.version, "version", false, "print the version")
	if err := f.Parse(args, out); err != nil {
		return nil, err
	}
	if f.NArg() > 0 {
		return nil, cli.Fail(cli.StatusUsage, "%q is not a flag; a provider goes after -p, and a host after -n", f.Arg(0))
	}
	f.Visit(func(flag *pflag.Flag) { q.filtered = q.filtered || strings.ContainsAny(flag.Shorthand, "pfdtcans") })
	q.env = q.env || f.Changed("getenv")
	if f.Changed("ping") && q.ping == "" { // as from a variable that is not set, which must not pass for health
		return nil, cli.Fail(cli.StatusUsage, "--ping needs a name, such as host:4000")
	} else if q.ping != "" && port != 0 {
		q.ping, port = cli.WithPort(q.ping, port), 0
	}
	q.addPort(port)
	return q, q.readNames(caps, modes, endpoint)
}

// addPort completes the addresses. A peer needs a port to be a name, though none is dialled.
func (q *query) addPort(port int) {
	if q.hints.Source != "" || q.hints.Dest == "" && port != 0 {
		q.hints.Source, port = cli.WithPort(q.hints.Source, port), 0
	}
	if q.hints.Dest != "" {
		const anyPort = 1
		q.hints.Dest = cli.WithPort(q.hints.Dest, cmp.Or(port, anyPort))
	}
}

// find returns the entries of every wanted endpoint type, with each provider's together.
func (q *query) find(ctx context.Context) ([]fabric.Info, error) {
	var all []fabric.Info
	var firstErr error
	for _, t := range q.types {
		h := q.hints
		h.Type = t
		infos, err := fabric.GetInfo(ctx, h)
		if err != nil && !errors.Is(err, fabric.ErrNoProvider) {
			return nil, err
		}
		all, firstErr = append(all, infos...), cmp.Or(firstErr, err)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s: %w", noData, firstErr)
	}
	rank := map[string]int{}
	for i, info := range slices.Backward(all) {
		rank[info.Provider] = i
	}
	slices.SortStableFunc(all, func(a, b fabric.Info) int { return rank[a.Provider] - rank[b.Provider] })
	found := len(all)
	if all = slices.DeleteFunc(all, q.excludes); len(all) == 0 {
		return nil, cli.Fail(cli.StatusNoData, "%s: -f or -a rules out all %d entries", noData, found)
	}
	return all, nil
}

// noData is what scripts look for when nothing matches.
const noData = "fi_getinfo: -61 (No data available)"

func (q *query) excludes(info fabric.Info) bool {
	format := addressFormat(info)
	switch {
	case q.fabricName != "" && !strings.EqualFold(q.fabricName, info.Fabric):
		return true
	case q.addressFormat == formatSocket:
		return format == formatString
	}
	return q.addressFormat != "" && q.addressFormat != format
}

// whyAbsent has a line for each provider without an entry.
func whyAbsent(ctx context.Context, infos []fabric.Info) []string {
	var lines []string
	for _, p := range fabric.Providers() {
		if !slices.ContainsFunc(infos, func(i fabric.Info) bool { return strings.Split(i.Provider, ":")[0] == p.Name }) {
			lines = append(lines, p.Name+" is unavailable: "+reason(ctx, p))
		}
	}
	return lines
}

// reason picks one provider's part out of the error that has them all.
func reason(ctx context.Context, p fabric.Provider) string {
	if p.Err != nil {
		return p.Err.Error()
	}
	_, err := fabric.GetInfo(ctx, fabric.Hints{Provider: p.Name})
	var reasons interface{ Unwrap() []error }
	if errors.As(err, &reasons) {
		for _, r := range reasons.Unwrap() {
			if text, ok := strings.CutPrefix(r.Error(), p.Name+": "); ok {
				return text
			}
		}
	}
	return fmt.Sprint(err)
}
