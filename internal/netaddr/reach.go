package netaddr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// followedScheme is that of the names whose provider dials through Reach.
	followedScheme = "tcp"
	// stagger is how long an address is tried alone, as in RFC 8305.
	stagger = 250 * time.Millisecond
)

// Hosts implements addr.Hosts.
type Hosts struct{}

// Followed implements addr.Hosts.
func (Hosts) Followed(name, canonical string) string {
	scheme, _ := Split(canonical)
	_, rest := Split(name)
	host, port, err := splitHostPort(rest)
	if scheme != followedScheme || err != nil || !isHostName(host) {
		return ""
	}
	return scheme + "://" + net.JoinHostPort(strings.ToLower(host), strconv.Itoa(int(port)))
}

// HasLeft implements addr.Hosts.
func (Hosts) HasLeft(ctx context.Context, host, canonical string) bool {
	all, err := Peers(ctx, followedScheme, host)
	if err != nil {
		return isUnknown(err)
	}
	return !slices.ContainsFunc(all, func(a netip.AddrPort) bool { return Format(followedScheme, a) == canonical })
}

func isUnknown(err error) bool {
	var lookup *net.DNSError
	return errors.As(err, &lookup) && lookup.IsNotFound
}

// Reach returns the first connection that dial makes to an address of host, or to name if there is no host. It tries
// each address when the last has failed or is slow. While any is silent it looks host up again, each period, since a
// name server may lag behind a move. If no name server answers in that time, name stands in.
func Reach(ctx context.Context, name, host string, period time.Duration,
	dial func(context.Context, netip.AddrPort) (net.Conn, error),
) (net.Conn, error) {
	last, err := Parse(followedScheme, name)
	if host == "" {
		if err != nil {
			return nil, err
		}
		return dial(ctx, last)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &race{dial: dial, steps: make(chan func())}
	r.look(ctx, host)
	next, again := time.NewTicker(min(stagger, period)), time.NewTicker(period)
	defer next.Stop()
	defer again.Stop()
	for r.running > 0 { // all that it starts ends with ctx
		select {
		case step := <-r.steps:
			r.running--
			if step(); r.conn != nil {
				cancel()
			}
		case <-next.C:
		case <-again.C:
			if !r.looking && ctx.Err() == nil {
				r.look(ctx, host)
			}
			r.unanswered = true
		}
		if len(r.addresses) == 0 && last.IsValid() && r.unanswered && !isUnknown(r.lookupErr) {
			r.addresses = append(r.addresses, last)
		}
		if r.tried < len(r.addresses) && ctx.Err() == nil {
			r.tryNext(ctx)
			next.Reset(min(stagger, period))
		}
		if r.resolved && len(r.failures) == len(r.addresses) {
			cancel() // a later look-up
		}
	}
	if r.conn != nil {
		return r.conn, nil
	}
	return nil, r.failure(host)
}

// race is the dials and look-ups of one Reach. Each ends by sending it a step, so it needs no lock.
type race struct {
	dial    func(context.Context, netip.AddrPort) (net.Conn, error)
	steps   chan func()
	running int

	looking, resolved bool
	unanswered        bool // a look-up has failed, or is slow
	lookupErr         error
	addresses         []netip.AddrPort
	tried             int
	failures          []error
	conn              net.Conn
}

func (r *race) look(ctx context.Context, host string) {
	r.looking = true
	r.running++
	go func() {
		found, err := Peers(ctx, followedScheme, host)
		r.steps <- func() {
			r.looking, r.unanswered, r.lookupErr = false, err != nil, err
			r.resolved = r.resolved || err == nil
			for _, a := range found {
				if !slices.Contains(r.addresses, a) {
					r.addresses = append(r.addresses, a)
				}
			}
		}
	}()
}

func (r *race) tryNext(ctx context.Context) {
	a := r.addresses[r.tried]
	r.tried++
	r.running++
	go func() {
		conn, err := r.dial(ctx, a)
		r.steps <- func() {
			switch {
			case err != nil:
				r.failures = append(r.failures, err)
			case r.conn == nil:
				r.conn = conn
			default:
				_ = conn.Close()
			}
		}
	}()
}

// failure tells of every address, and matches only the last failure: a refusal does not hide a silence.
func (r *race) failure(host string) error {
	if len(r.failures) == 0 {
		// Not ErrInvalid, since a name may be gone for as long as its owner restarts.
		var lookup *net.DNSError
		if errors.As(r.lookupErr, &lookup) {
			return lookup
		}
		return fmt.Errorf("looking up %s: %s", host, cmp.Or(r.lookupErr, context.Canceled).Error())
	}
	last := len(r.failures) - 1
	others := ""
	for _, err := range r.failures[:last] {
		others += err.Error() + "; "
	}
	return fmt.Errorf("%s: %s%w", host, others, r.failures[last])
}
