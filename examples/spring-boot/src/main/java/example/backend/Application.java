package example.backend;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.context.properties.ConfigurationPropertiesScan;

@SpringBootApplication
@ConfigurationPropertiesScan
public class Application {

    static {
        // The service closes an idle connection after 75 s, and JDK 17 would keep it for 1,200 s.
        // The JDK reads this once, when its first HttpClient is made.
        System.getProperties().putIfAbsent("jdk.httpclient.keepalive.timeout", "60");
    }

    public static void main(String[] args) {
        SpringApplication.run(Application.class, args);
    }
}
