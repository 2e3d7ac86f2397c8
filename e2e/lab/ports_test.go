package lab

import (
	"net"
	"sync"
	"testing"
)

func TestConcurrentClaimsAreDisjoint(t *testing.T) {
	// Enough that blocks drawn at random without a claim would collide.
	const claims = 80
	var claimed sync.Map
	var claiming sync.WaitGroup
	for range claims {
		claiming.Go(func() {
			block, err := claimPorts()
			if err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(block.release)
			if _, taken := claimed.LoadOrStore(block.first, true); taken {
				t.Errorf("port %d was given out twice", block.first)
			}
		})
	}
	claiming.Wait()
}

func TestBlockWithAPortInUseIsNotFree(t *testing.T) {
	block, err := claimPorts()
	if err != nil {
		t.Fatal(err)
	}
	defer block.release()
	tcp, err := net.Listen("tcp", block.address(lastTaskPort))
	if err != nil {
		t.Fatal(err)
	}
	if block.free() {
		t.Error("a TCP listener went unnoticed")
	}
	tcp.Close()
	udp, err := net.ListenPacket("udp", block.address(consulSerf))
	if err != nil {
		t.Fatal(err)
	}
	defer udp.Close()
	if block.free() {
		t.Error("a UDP socket went unnoticed")
	}
}
