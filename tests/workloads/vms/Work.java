import java.util.TreeMap;

/** main calls outer, which calls inner, for the seconds given. */
public class Work {
    static long inner(TreeMap<Integer, Long> map, int seed) {
        long sum = 0;
        for (int i = 0; i < 2000; i++) {
            sum += map.merge((seed * 31 + i * 7919) % 1013, 1L, Long::sum);
        }
        return sum;
    }

    static long outer(int seed) {
        return inner(new TreeMap<>(), seed);
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + (long) (1e9 * Double.parseDouble(arguments[0]));
        System.out.println("started");
        for (int seed = 0; System.nanoTime() < end; seed++) {
            outer(seed % 1000);
        }
    }
}
