package example.backend;

import com.fasterxml.jackson.annotation.JsonValue;
import java.util.Arrays;
import java.util.Locale;
import org.springframework.http.HttpStatus;
import org.springframework.web.server.ResponseStatusException;

enum Section {
    BASIC_INFORMATION, HISTORY, LABORATORY, FOLLOW_UP, ECHO, ANGIOGRAPHY;

    static Section of(String slug) {
        return Arrays.stream(values())
                .filter(section -> section.slug().equals(slug))
                .findAny()
                .orElseThrow(() -> new ResponseStatusException(HttpStatus.NOT_FOUND, "No such section."));
    }

    @JsonValue
    String slug() {
        return name().toLowerCase(Locale.ROOT).replace('_', '-');
    }

    /** Follow-up holds outcomes, which a prediction must not see. */
    boolean isModelInput() {
        return this != FOLLOW_UP;
    }
}
