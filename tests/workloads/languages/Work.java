import java.util.stream.Stream;

public class Work {
    static final int TURNS = 100_000;
    static long sink;

    static long spin(int turns) {
        long x = sink;
        for (int i = 0; i < turns; i++) x = x * 31 + (x >>> 7) + i;
        return x;
    }

    static void heavy() {
        sink = spin(3 * TURNS);
    }

    static Long callback(Stream<StackWalker.StackFrame> frames) {
        return spin(TURNS);
    }

    static void light() {
        sink = StackWalker.getInstance().walk(Work::callback);
    }

    public static void main(String[] arguments) {
        for (long round = 0; ; round++) {
            heavy();
            light();
            if (round == 5) System.out.println();
        }
    }
}
