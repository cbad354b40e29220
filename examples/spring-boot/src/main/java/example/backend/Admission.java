package example.backend;

import java.time.Instant;
import java.util.Map;

record Admission(String id, Instant admittedAt, Map<Section, Map<String, Measurement>> sections) {}
