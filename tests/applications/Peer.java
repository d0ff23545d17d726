import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import one.profiler.AsyncProfiler;

/** Runs async-profiler on request. Its library is not loaded before that. */
final class Peer {
    static void announce(int port) {
        new Thread(Peer::obey, "peer").start();
        System.out.println(port);
    }

    private static void obey() {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        try {
            for (String line; (line = input.readLine()) != null; ) {
                AsyncProfiler.getInstance().execute(line.equals("start")
                        ? "start,event=cpu,interval=1001001"
                        : "stop,collapsed,dot,ann,file=peer.folded");
                System.out.println();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        } finally {
            System.exit(1);
        }
    }
}
