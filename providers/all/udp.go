package all

import _ "github.com/go-ofi/gofabric/providers/udp" // registers itself
