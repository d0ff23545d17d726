import javax.tools.ToolProvider;

/** Runs javac with the same arguments again and again, as a build daemon does. */
public final class Compile {
    public static void main(String[] arguments) {
        Peer.announce(0);
        while (ToolProvider.getSystemJavaCompiler().run(null, null, null, arguments) == 0) {}
        System.exit(1);
    }
}
