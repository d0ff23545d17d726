import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Service {
    static final int WORKERS = 2, ORDERS = 2000, PAGES = 400;

    record Order(int id, int cents) {}

    static String render() {
        return IntStream.range(0, ORDERS)
                .mapToObj(id -> new Order(id, ThreadLocalRandom.current().nextInt(100_000)))
                .sorted(Comparator.comparingInt(Order::cents))
                .map(order -> String.format("<li>%d: %.2f</li>", order.id(), order.cents() / 100.0))
                .collect(Collectors.joining());
    }

    static void remember(List<byte[]> cache, String page) {
        if (cache.size() == PAGES) cache.clear();
        cache.add(page.getBytes());
    }

    static void handle(List<byte[]> cache) {
        remember(cache, render());
    }

    static void serve() {
        for (List<byte[]> cache = new ArrayList<>(); ; ) {
            handle(cache);
            LockSupport.parkNanos(ThreadLocalRandom.current().nextLong(2_000_000, 10_000_000));
        }
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < WORKERS; i++) new Thread(Service::serve).start();
    }
}
