package cli

import (
	"net"
	"strconv"
	"strings"
	"unicode"
)

// isPadding reports whether r is a space or a quote. Job files and cmd.exe keep quotes that a shell would
// remove, and word processors curl them.
func isPadding(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`"'“”‘’`, r) }

func unquote(text string) string { return strings.TrimFunc(text, isPadding) }

// tidy returns a single value in lower case, without what surrounds it in a list or a sentence.
func tidy(text string) string {
	return strings.ToLower(unquote(strings.TrimRight(unquote(text), ",;")))
}

// Items splits a list, however it is punctuated.
func Items(list string) []string {
	list = strings.Trim(unquote(list), "[]")
	return strings.FieldsFunc(list, func(r rune) bool { return isPadding(r) || strings.ContainsRune(",;|", r) })
}

var (
	// enumPrefixes begin the names of libfabric's constants, after FI_.
	enumPrefixes = []string{"ep_", "thread_", "progress_", "wait_"}
	synonyms     = map[string]string{
		"cq": "queue", "cntr": "counter", "poll": "spin", "block": "sread", "datagram": "dgram",
		"ipv4": "sockaddrin", "ipv6": "sockaddrin6", "controlunified": "unified",
	}
	truthWords = map[string]bool{
		"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false,
	}
)

// SameWord reports whether two texts name one constant, as rdm, RDM and FI_EP_RDM do.
func SameWord(a, b string) bool { return stem(a) == stem(b) }

func stem(word string) string {
	word = strings.TrimPrefix(strings.ReplaceAll(tidy(word), "-", "_"), "fi_")
	for _, prefix := range enumPrefixes {
		word = strings.TrimPrefix(word, prefix)
	}
	word = strings.ReplaceAll(word, "_", "")
	if synonym, ok := synonyms[word]; ok {
		return synonym
	}
	return word
}

// WithPort completes an address, unless it is a full name or has a port already.
func WithPort(host string, port int) string {
	if _, _, err := net.SplitHostPort(host); err == nil || strings.Contains(host, "://") {
		return host
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
}
