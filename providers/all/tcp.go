package all

import _ "github.com/go-ofi/gofabric/providers/tcp" // registers itself
