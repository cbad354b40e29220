package example.backend;

import java.time.Duration;
import org.springframework.boot.context.properties.ConfigurationProperties;

@ConfigurationProperties("risk")
record RiskProperties(String url, String apiKey, Duration connectTimeout, Duration readTimeout, int maxVisits) {}
