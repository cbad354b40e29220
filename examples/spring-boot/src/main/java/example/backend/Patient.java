package example.backend;

import java.util.Comparator;
import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.web.server.ResponseStatusException;

record Patient(String id, List<Admission> admissions) {

    Admission admission(String admissionId) {
        return admissions.stream()
                .filter(admission -> admission.id().equals(admissionId))
                .findAny()
                .orElseThrow(() -> new ResponseStatusException(HttpStatus.NOT_FOUND, "No such admission."));
    }

    /** Latest first. */
    List<Admission> admissionsBefore(Admission current) {
        return admissions.stream()
                .filter(admission -> admission.admittedAt().isBefore(current.admittedAt()))
                .sorted(Comparator.comparing(Admission::admittedAt).reversed())
                .toList();
    }
}
