import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Comparator;
import java.util.Random;
import java.util.UUID;
import java.util.logging.LogManager;
import java.util.stream.Collectors;
import javax.servlet.http.HttpServlet;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;
import org.apache.catalina.LifecycleException;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;

/** A servlet in an embedded Tomcat, with streams, lambdas, formatting and a hash. */
public final class Shop extends HttpServlet {
    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        String rows = new Random(Long.parseLong(request.getParameter("customer")))
                .ints(20, 1, 100_000)
                .boxed()
                .sorted(Comparator.reverseOrder())
                .map(cents -> String.format("<li>%d.%02d</li>", cents / 100, cents % 100))
                .collect(Collectors.joining("\n"));
        byte[] page = rows.getBytes(StandardCharsets.UTF_8);
        response.setHeader("ETag", UUID.nameUUIDFromBytes(page).toString());
        response.setContentType("text/html");
        response.setContentLength(page.length);
        response.getOutputStream().write(page);
    }

    public static void main(String[] arguments) throws LifecycleException {
        LogManager.getLogManager().reset();
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(0);
        Connector connector = tomcat.getConnector();
        connector.setProperty("address", "127.0.0.1");
        connector.setProperty("maxKeepAliveRequests", "-1");
        Tomcat.addServlet(tomcat.addContext("", null), "shop", new Shop()).addMapping("/orders");
        tomcat.start();
        Peer.announce(connector.getLocalPort());
        tomcat.getServer().await();
    }
}
