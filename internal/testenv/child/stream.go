package child

import (
	"regexp"
	"strings"
	"sync"
)

// Stream keeps what is written to it, and can be read meanwhile. The zero value is ready.
type Stream struct {
	mu      sync.Mutex
	changed sync.Cond
	text    strings.Builder
	read    int // bytes that have been taken as lines
	ended   bool
}

func (s *Stream) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
	return s.text.Write(b)
}

// String returns all that has been written.
func (s *Stream) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *Stream) unread() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()[s.read:]
}

func (s *Stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
	s.ended = true
}

// await reports whether found came true of the text before the stream ended.
func (s *Stream) await(found func(text string) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed.L == nil {
		s.changed.L = &s.mu
	}
	for !found(s.text.String()) {
		if s.ended {
			return false
		}
		s.changed.Wait()
	}
	return true
}

func (s *Stream) line() (line string, ok bool) {
	ok = s.await(func(text string) (whole bool) {
		if line, _, whole = strings.Cut(text[s.read:], "\n"); whole {
			s.read += len(line) + 1
		}
		return whole
	})
	return line, ok
}

func (s *Stream) match(pattern string) (last string, ok bool) {
	re := regexp.MustCompile(pattern)
	ok = s.await(func(text string) bool {
		match := re.FindStringSubmatch(text)
		if match != nil {
			last = match[len(match)-1]
		}
		return match != nil
	})
	return last, ok
}
