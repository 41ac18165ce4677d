// Standin is both the pause container and the Service's backend, so that the
// kubelet test pulls no image. With a name as its argument, it is the backend.
package main

import (
	"log"
	"os"
	"os/signal"
	"syscall"

	"oxide-ccm/test/netlab/echo"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	if len(os.Args) > 1 {
		if _, err := echo.Start(os.Args[1], echo.Port); err != nil {
			log.Fatal(err)
		}
	}
	<-stop
}
