package fabnet

// OpenDomains returns the number that connections share now.
func OpenDomains() (n int) {
	domains.Lock()
	defer domains.Unlock()
	for _, open := range domains.open {
		n += len(open)
	}
	return n
}
