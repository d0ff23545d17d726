import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.Random;

/** Updates, joins and groups in H2. The texts differ, so each statement is parsed and planned. */
public final class Database {
    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection("jdbc:h2:mem:");
                Statement sql = connection.createStatement()) {
            sql.execute("create table customers(id int primary key, name varchar)"
                    + " as select x, 'customer ' || x from system_range(0, 99)");
            sql.execute("create table orders(id int primary key, customer int, cents int)");
            sql.execute("create index on orders(customer)");
            Peer.announce(0);
            for (Random random = new Random(1); ; ) {
                int id = random.nextInt(2000), customer = random.nextInt(100);
                sql.execute("merge into orders values(" + id + ", " + customer + ", " + id * 7 + ")");
                sql.execute("select name, sum(cents) from customers c join orders on customer = c.id"
                        + " where c.id between " + customer + " and " + (customer + 3)
                        + " group by name order by 2");
            }
        }
    }
}
