package example.backend;

import acsrisk.client.model.FieldMessage;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import org.hl7.fhir.r4.model.Bundle;
import org.hl7.fhir.r4.model.Observation;
import org.hl7.fhir.r4.model.Observation.ObservationStatus;
import org.hl7.fhir.r4.model.Patient;
import org.hl7.fhir.r4.model.Resource;

/** A Bundle's entries, and whether they are one patient's whole record. */
class FhirBundle {

    /** `path` says where it is in the Bundle. */
    record Entry(String path, String fullUrl, Resource resource) {

        String reference() {
            String id = resource.getIdPart();
            return id == null ? fullUrl : resource.fhirType() + "/" + id;
        }
    }

    private final List<Entry> entries = new ArrayList<>();
    private final List<FieldMessage> errors = new ArrayList<>();

    FhirBundle(Bundle bundle, String patientId) {
        for (int index = 0; index < bundle.getEntry().size(); index++) {
            var entry = bundle.getEntry().get(index);
            if (entry.hasResource()) {
                entries.add(new Entry("Bundle.entry[" + index + "]", entry.getFullUrl(), entry.getResource()));
            }
        }
        boolean hasInnerBundles = entries.stream().anyMatch(entry -> entry.resource() instanceof Bundle);
        if (hasInnerBundles || bundle.getLink(Bundle.LINK_NEXT) != null || bundle.getLink(Bundle.LINK_PREV) != null) {
            refuse("Bundle", "INCOMPLETE_BUNDLE", "Join the pages or inner Bundles into one Bundle.");
        }
        checkRepeats();
        var patients = entries.stream().filter(entry -> entry.resource() instanceof Patient).toList();
        if (patients.size() == 1 && patientId.equals(patients.getFirst().resource().getIdPart())) {
            checkSubjects(patients.getFirst());
        } else {
            refuse("Bundle", "WRONG_PATIENT", "Give exactly one Patient, with the id that is in the URL.");
        }
    }

    List<Entry> entries() {
        return entries;
    }

    /** With any, none of its values may be used. */
    List<FieldMessage> errors() {
        return errors;
    }

    /** Of two versions of a resource, the earlier may since have been corrected or withdrawn. */
    private void checkRepeats() {
        var seen = new HashMap<String, Resource>();
        for (Entry entry : entries) {
            Resource earlier = entry.reference() == null ? null : seen.putIfAbsent(entry.reference(), entry.resource());
            if (earlier != null && !earlier.equalsDeep(entry.resource())) {
                refuse(entry.path(), "CONFLICTING_VERSIONS", "Give only the current version of this resource.");
            }
        }
    }

    private void checkSubjects(Entry patient) {
        for (Entry entry : entries) {
            if (entry.resource() instanceof Observation observation
                    && observation.getStatus() != ObservationStatus.ENTEREDINERROR
                    && !refersTo(observation.getSubject().getReference(), patient)) {
                refuse(entry.path(), "WRONG_PATIENT", "Its subject is not a reference to the Bundle's Patient.");
            }
        }
    }

    private static boolean refersTo(String reference, Entry patient) {
        if (reference == null) {
            return false;
        }
        String unversioned = reference.replaceFirst("/_history/[^/]+$", "");
        return unversioned.equals(patient.reference()) || unversioned.equals(patient.fullUrl());
    }

    private void refuse(String path, String code, String message) {
        errors.add(Refusal.error(path, code, message));
    }
}
